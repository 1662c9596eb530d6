"""What `narthex eval` and `narthex improve` share."""
