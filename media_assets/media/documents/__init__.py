"""What PDF needs beyond PDFium."""
