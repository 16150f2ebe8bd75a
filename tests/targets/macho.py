"""Prints as JSON what macOS's loader would read in a Mach-O file."""

import json
import sys

import lief

binary = lief.parse(sys.argv[1])
names = {"ID_DYLIB": [], "LOAD_DYLIB": []}
for library in binary.libraries:
    names[library.command.name].append(library.name)
facts = {
    "processor": binary.header.cpu_type.name,
    "oldest_system": [binary.build_version.platform.name, *binary.build_version.minos],
    "signed": binary.has_code_signature,
    "install_name": names["ID_DYLIB"],
    "libraries": names["LOAD_DYLIB"],
    "search_path": [path.path for path in binary.rpaths],
    "exported": sorted(symbol.name for symbol in binary.exported_symbols),
    # What no library was found for when it was linked.
    "unresolved": sorted({use.symbol.name for use in binary.bindings if use.library_ordinal < 0}),
}
print(json.dumps(facts))
