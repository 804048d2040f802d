package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCredentialsInALogAreMasked(t *testing.T) {
	for line, want := range map[string]string{
		`dial postgres://ada:hunter2@db:5432/shop: refused`: `dial postgres://ada:***@db:5432/shop: refused`,
		`redis://:hun@ter2@cache`:                           `redis://:***@cache`,
		`open ada:hunter2@tcp(db:3306)/shop`:                `open ada:***@tcp(db:3306)/shop`,
		`Authorization: Bearer aGk.dGhlcmU=`:                `Authorization: Bearer ***`,
		`host=db password=hunter2 user=ada`:                 `host=db password=*** user=ada`,
		`AWS_SECRET_ACCESS_KEY=a/b+c --api-key='a b' -v`:    `AWS_SECRET_ACCESS_KEY=*** --api-key=*** -v`,
		`{"dbPassword": "hun\"ter2", "port": 1}`:            `{"dbPassword": ***, "port": 1}`,
		`{"msg": "got {\"token\":\"abc\"}"}`:                `{"msg": "got {\"token\":***}"}`,
	} {
		assert.Equal(t, want, maskCredentials(line))
	}
}

func TestErrorsAboutCredentialsStayReadable(t *testing.T) {
	for _, line := range []string{
		`Access denied for user 'ada'@'10.0.0.1' (using password: YES)`,
		`password authentication failed for user "ada"`,
		`read token: permission denied`,
		`secret "db" not found`,
		`GET http://api:8080/users/ada@example.com: 500`,
		`password_file=/run/secrets/db`,
	} {
		assert.Equal(t, line, maskCredentials(line))
	}
}
