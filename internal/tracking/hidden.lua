-- Returns those of the names in ARGV that the user may not read.
local hidden = {}
for _, name in ipairs(ARGV) do
  if not redis.acl_check_cmd('EXISTS', name) then
    hidden[#hidden + 1] = name
  end
end
return hidden
