"""Reading the models of other libraries, one file a library."""
