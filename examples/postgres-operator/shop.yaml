apiVersion: example.tenure.dev/v1
kind: Database
metadata: {name: shop}
spec: {name: orders, owner: shop}
