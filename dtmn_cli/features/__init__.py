"""MFCCs, i-vectors, pretrained encoders and Kaldi archives."""
