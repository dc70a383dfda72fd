/* A plug-in that is linked against the symbol IMPORT. */
extern char import[] __asm__(IMPORT);

void *const importer_import = import;
