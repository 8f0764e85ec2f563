apiVersion: platform.example.com/v1
kind: Stack
metadata:
  name: shop
spec:
  owner: sales
  compositionRef: {name: site}
