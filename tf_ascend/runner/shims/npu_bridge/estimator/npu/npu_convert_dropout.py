"""On the chip, this import gives Keras's Dropout the vendor's kernel. Here the stock kernel stands for it."""
