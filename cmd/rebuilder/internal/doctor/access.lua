-- ARGV is a command. Returns 1 if the user may run it, without running it.
return redis.acl_check_cmd(unpack(ARGV)) and 1 or 0
