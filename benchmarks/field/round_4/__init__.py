"""The fourth round of servers whose flows were frozen before the guard met them."""
