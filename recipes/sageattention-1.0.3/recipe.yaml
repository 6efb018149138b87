name: sageattention
version: 1.0.3
description: 8-bit attention in Triton (pure Python)
status: built
source:
  sha256: d0b91be34eba60a61a089ac75e94fa3d385ba352c28f3af7538d4364ff595e4b
