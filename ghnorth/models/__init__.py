"""Language models behind one interface, and the mock backend that replaces them."""
