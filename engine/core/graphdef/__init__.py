"""TensorFlow's GraphDef text, through protobuf's own text format."""
