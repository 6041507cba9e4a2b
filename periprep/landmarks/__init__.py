"""Face detection and landmark estimation with MediaPipe's models on LiteRT."""
