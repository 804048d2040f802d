# Moves four Auto Scaling groups to the latest version of their launch templates, one zone at a time:
# TestA and TestC in us-west-2a together, then TestB and TestD in us-west-2b.
apiVersion: stagger/v1
name: nodes-aws
tiers:
  - name: nodes
    nodePools:
      maxSurge: 1
      drain: {deleteEmptyDirData: true}
      pools:
        - {name: TestA, aws: {autoScalingGroup: "${cluster}-a", launchTemplateVersion: $Latest}}
        - {name: TestB, aws: {autoScalingGroup: "${cluster}-b", launchTemplateVersion: $Latest}}
        - {name: TestC, aws: {autoScalingGroup: "${cluster}-c", launchTemplateVersion: $Latest}}
        - {name: TestD, aws: {autoScalingGroup: "${cluster}-d", launchTemplateVersion: $Latest}}
    afterFirstWave:
      - approval: first-zone
