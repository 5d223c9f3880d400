# A Service without a selector, and the Endpoints that say where its traffic goes.
# The addresses are from the ranges reserved for documentation.
apiVersion: v1
kind: Service
metadata:
  name: database
spec:
  ports:
    - name: postgres
      port: 5432
---
apiVersion: v1
kind: Endpoints
metadata:
  name: database
subsets:
  - addresses:
      - ip: 192.0.2.10
      - ip: 192.0.2.11
    ports:
      - name: postgres
        port: 5432
