# Node actions for ../nodes-in-place.yaml. These commands have not been run against real machines or a real cloud.
nodeActions:
  # A Job on the node. Comparing boot IDs makes it harmless if anything ever starts it a second time.
  - name: reboot
    job:
      image: busybox:1.37
      command:
        - sh
        - -c
        - test "$(cat /proc/sys/kernel/random/boot_id)" != "$STAGGER_BOOT_ID" || nsenter -t 1 -m -- systemctl reboot

  # Any cloud, through its CLI on the worker. The node may come back under its own name or another.
  - name: gce-recreate
    command:
      - sh
      - -c
      - >-
        exec gcloud compute instance-groups managed update-instances "workers-$STAGGER_ZONE"
        --zone "$STAGGER_ZONE" --instances "${STAGGER_PROVIDER_ID##*/}" --minimal-action replace --quiet

  # With doneWhen, a node that already shows the proof is left alone.
  - name: upgrade-kubelet
    command: [sh, -c, 'exec ssh -o BatchMode=yes "root@$STAGGER_NODE" /usr/local/sbin/upgrade-kubelet v1.35.0']
    doneWhen: {kubeletVersion: v1.35.0}
