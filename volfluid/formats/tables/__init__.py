"""Tables of text, as programs and spreadsheets of any locale save them."""
