apiVersion: apps.example.com/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: example.invalid/shop:1
  replicas: 2
  settings: {GREETING: hello}
  host: shop.example.com
  regions: [eu, us]
