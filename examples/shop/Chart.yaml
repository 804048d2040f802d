apiVersion: v2
name: shop
description: The chart of Stagger's tutorial. Its images exist only in the sandbox, where pods are simulated.
version: 1.0.0
