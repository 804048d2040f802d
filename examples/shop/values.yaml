# The tag of both images. In the sandbox any tag runs, and the pods of "crash" crash-loop.
tag: v1
zones: [a, b, c]
