---
apiVersion: v2
name: greeting
version: 0.1.0
