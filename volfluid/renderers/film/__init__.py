"""What is done to any method's picture: alpha or a plate, blur, whitewater and debug views."""
