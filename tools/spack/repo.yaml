repo:
  namespace: adjx
