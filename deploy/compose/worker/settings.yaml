# The settings of both workers. Put their kubeconfig beside this file, under the name `kubeconfig`.
# With no `clusters`, each of its contexts is a cluster of that name.
taskQueue: stagger
