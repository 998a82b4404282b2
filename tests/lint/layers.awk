# Holds folders and includes to layers.txt. usage: awk -f layers.awk layers.txt FILE...

function fail(where, message) {
    print where ": " message
    failed = 1
}

function parent(path) {
    return sub(/\/[^\/]*$/, "", path) ? path : ""
}

# The line of layers.txt that a folder belongs to, or "".
function layer_of(folder) {
    if (folder in rank)
        return folder
    for (; folder != ""; folder = parent(folder))
        if ((folder "/*") in rank)
            return folder "/*"
    return ""
}

function mirrors_source(folder,    listed) {
    for (listed in rank)
        if (index(listed "/", folder "/") == 1)
            return 1
    return layer_of(folder) != ""
}

FNR == NR {
    if ($1 == "never") {
        never_in[++nevers] = $2
        never_of[nevers] = $3
    } else if ($1 == "tests") {
        for (i = 2; i <= NF; i++)
            unmirrored[$i]
    } else if (NF && $1 !~ /^#/) {
        rank[$1] = FNR
    }
    next
}

FNR == 1 {
    folder = parent(FILENAME)
    layer = layer_of(folder)
    if (sub(/^tests\//, "", folder)) {
        split(folder, steps, "/")
        if (!(steps[1] in unmirrored) && !mirrors_source(folder))
            fail(FILENAME, "tests/" folder " mirrors no folder of the source")
    } else if (layer == "") {
        fail(FILENAME, "its folder is not listed in " ARGV[1])
    }
}

layer != "" && /^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split($0, parts, /["<>]/)
    header = parts[2]
    theirs = layer_of(parent(header))
    if (theirs != "" && rank[theirs] > rank[layer])
        fail(FILENAME ":" FNR, header " is in a later layer than " layer)
    else if (theirs == "" && /"/ && header !~ /^(gen\/[^\/]*|modelrepo\.h)$/)
        fail(FILENAME ":" FNR, header " is not named by its path in a listed folder")
    for (i = 1; i <= nevers; i++)
        if (layer ~ never_in[i] && header ~ never_of[i])
            fail(FILENAME ":" FNR, layer " must never include " header)
}

END {
    exit failed
}
