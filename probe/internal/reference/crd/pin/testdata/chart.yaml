---
# Source: widgets/crds/widgets.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    plural: widgets
    kind: Widget
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: |
            A widget, größer als üblich.
            ---
            This rule is part of the text.
          properties:
            size:
              type: integer
              maximum: 10
---
# Source: widgets/templates/empty.yaml
---
# Source: widgets/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widgets
