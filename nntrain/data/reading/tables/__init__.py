"""Reading a table: `training` infers its schema, and `matching` follows a saved one."""
