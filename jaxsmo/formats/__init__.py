"""Model file formats: jaxsmo's .npz, LIBSVM and LIBLINEAR text, and ONNX."""
