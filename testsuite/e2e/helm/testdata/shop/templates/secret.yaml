apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  password: {{ .Values.password | quote }}
