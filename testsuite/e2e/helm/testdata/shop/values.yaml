image: app:1
# The post-upgrade hook runs this image. One that fails makes the upgrade fail after it has written the templates.
hookImage: hook:1
password: first
# Some charts write the partition out, which undoes a withholding.
setsPartition: false
