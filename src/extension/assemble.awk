# Assembles an extension script from the C files and SQL files that it is given, in that order.

# In SQL, @NAME@ is the number that C defines on a line marked "also in SQL".
FILENAME !~ /\.sql$/ {
	if (/also in SQL/ && match($0, /[A-Z_]+ (= )?[0-9]+/)) {
		n = split(substr($0, RSTART, RLENGTH), words, " ")
		numbers["@" words[1] "@"] = words[n]
	}
	next
}

# Citus passes a change of a distributed table on by the text that it came in, which
# would be the whole script.  In a DO block, each statement has a text of its own.
/^(ALTER TABLE|(CREATE|DROP) (UNIQUE )?INDEX)/ {
	print "DO $ddl$ BEGIN"
	in_block = 1
}

# A C symbol ends in the version, as IDEM_SYMBOL defines it.
/'MODULE_PATHNAME', 'idem_/ {
	sub(/'MODULE_PATHNAME', 'idem_[a-z0-9_]+/, "&_" symbol_suffix)
}

{
	for (name in numbers)
		gsub(name, numbers[name])
	print
}

in_block && /;( +--.*)?$/ {
	print "END $ddl$;"
	in_block = 0
}
