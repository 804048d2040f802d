package plan

import "stagger.dev/stagger/config/strict"

// DecodeAnyFeature is DecodeWithFiles, also for the fields that this version does not support.
func DecodeAnyFeature(text []byte, read ReadFiles) (Plan, error) {
	return decode(text, read, func(Plan, strict.Field) {})
}
