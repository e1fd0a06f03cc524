"""Training. The only part of Sigmatrack that imports PyTorch."""
