/* Files that hold users' data or code that we will run, and so must be this user's alone. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <limits.h>
#include <stddef.h>

/* Creates a folder and its parents with mode 0700. The last must be ours and not a link. */
int private_folder_make(const char *path);

/* Checks that `fd` is a regular file of this user that nobody else can write. */
int private_file_check(int fd, const char *path);

/* A copy that names the same file after a chdir, wherever one can. The caller frees it. */
int path_anchor(const char *path, char **anchored);

const char *folder_of(const char *path, char buffer[static PATH_MAX]);

/* Reads an open file whole, adding a NUL that `length` leaves out. The caller frees `bytes`. */
int file_read_whole(int fd, const char *path, char **bytes, size_t *length);

/* The same for a private file. */
int private_file_read(const char *path, char **bytes, size_t *length);

/* Replaces a file at once, with mode 0600. */
int private_file_write(const char *path, const void *bytes, size_t length);

#endif
