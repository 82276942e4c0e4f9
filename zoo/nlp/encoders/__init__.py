"""BERT, ERNIE and XLNet: networks that turn a text into a vector for each token."""
