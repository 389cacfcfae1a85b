"""Lists the pretrained backbones, and gets their weights into the store."""
