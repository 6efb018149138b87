# See docs/on-demand.md. An overlay sets the namespace and the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [coordinator.yaml, scaling.yaml, workers.yaml]
labels:
  - pairs: {app.kubernetes.io/name: wheelfarm}
    includeSelectors: true
