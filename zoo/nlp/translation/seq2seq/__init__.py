"""The recurrent encoder and decoder with attention."""
