# Whole objects. An entry may also be the path of a file or a folder, or FOLDER/** for its subfolders too.
apiVersion: stagger/v1
name: web-v2
tiers:
  - name: web
    workloads:
      namespace: shop
      requiredRollout: "90%"
      manifests:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: web-v2}
          data: {CHECKOUT: one-page}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector:
              matchLabels: {app: web}
            template:
              metadata:
                labels: {app: web}
              spec:
                containers:
                  - name: app
                    image: registry.example.com/web:2
                    envFrom:
                      - configMapRef: {name: web-v2}
