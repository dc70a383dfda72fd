# Judges what mocks/witness.c has printed. Usage: awk -f verdicts.awk harmless.def strangers.txt LOG
# With -v complete=1 the log must hold every ABI, and every line of the two lists must have a use.

function wrong(message) {
    if (!said[message]++)
        print "wrong: " message
    failed = 1
}

function is_deliberate(symbol,    pattern, found) {
    for (pattern in deliberate)
        if (symbol ~ "^(" pattern ")$")
            found = ++deliberate[pattern]
    return found
}

FILENAME == ARGV[1] {
    for (i = 1; /^HARMLESS/ && i <= NF; i++)
        harmless["cu" substr($i, 10, length($i) - 10)] = 0
    next
}

FILENAME == ARGV[2] {
    if (/^cu/)
        deliberate[$0] = 0
    next
}

$1 == "lookup" { lookups++ }

$1 == "lookup" && NF > 5 {
    symbol = name = $6
    sub(/_.*/, "", name)
    if (name != $2 && symbol != $2) {
        wrong($2 " " $3 " " $4 " leads to " symbol)
    } else if ($7 != "-") {
        hooked++
        if ($7 != symbol || $8 != "-")
            wrong($2 " " $3 " " $4 " is " symbol ", but gets the hook of " $7 " " $8)
        if (name in harmless)
            wrong(name " is hooked, so take it out of harmless.def")
    } else if ($8 == "stranger") {
        strangers++
        if (!is_deliberate(symbol))
            wrong(symbol " is neither hooked, nor in harmless.def, nor in strangers.txt")
    } else if (name in harmless) {
        passed++
        harmless[name]++
    } else {
        wrong($2 " " $3 " " $4 " is " symbol ", and its call goes unnoticed")
    }
}

END {
    for (name in harmless)
        if (complete && !harmless[name])
            wrong("harmless.def has no use for " name)
    for (pattern in deliberate)
        if (complete && !deliberate[pattern])
            wrong("strangers.txt has no use for " pattern)
    if (hooked < 100)
        wrong("the program looked up too little")
    printf "%d lookups: %d hooked, %d harmless, %d strangers\n", lookups, hooked, passed, strangers
    exit failed
}
