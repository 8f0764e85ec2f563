apiVersion: kro.run/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: nginx
