apiVersion: v2
name: stagger
description: Stagger's workers, for an existing Temporal service
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
