"""The servers that the guard has been tuned on."""
