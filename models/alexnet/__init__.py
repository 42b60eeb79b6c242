"""AlexNet on labelled images."""
