# Node actions for ../nodes-migrate.yaml. Each removes one drained machine and lowers its pool's size by one, so the pool's
# minimum must allow that. The worker needs the cloud's CLI and its credentials. None has been run against a real cloud.
nodeActions:
  # The provider ID is aws:///ZONE/INSTANCE.
  - name: eks-remove
    command:
      - sh
      - -c
      - >-
        exec aws autoscaling terminate-instance-in-auto-scaling-group
        --instance-id "${STAGGER_PROVIDER_ID##*/}" --should-decrement-desired-capacity

  # The provider ID is gce://PROJECT/ZONE/INSTANCE, and an instance's metadata names its group.
  - name: gke-remove
    command:
      - sh
      - -ec
      - |
        path=${STAGGER_PROVIDER_ID#gce://}
        project=${path%%/*} instance=${path##*/}
        group=$(gcloud compute instances describe "$instance" --project "$project" --zone "$STAGGER_ZONE" \
          --format 'value(metadata.items.created-by)')
        exec gcloud compute instance-groups managed delete-instances "${group##*/}" --instances "$instance" \
          --project "$project" --zone "$STAGGER_ZONE" --skip-instances-on-validation-error --quiet

  # A node is named aks-POOL-NUMBER-vmssINDEX. A pool takes one operation at a time, so keep maxUnavailable at 1. Give the worker
  # AKS_RESOURCE_GROUP, and name the cluster in the settings as it is named in Azure.
  - name: aks-remove
    command:
      - sh
      - -ec
      - |
        pool=$(echo "$STAGGER_NODE" | cut -d- -f2)
        set -- --resource-group "$AKS_RESOURCE_GROUP" --cluster-name "$STAGGER_CLUSTER" --nodepool-name "$pool"
        az aks nodepool wait "$@" --updated
        exec az aks nodepool delete-machines "$@" --machine-names "$STAGGER_NODE"
