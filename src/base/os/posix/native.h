// What Linux and macOS spell differently, for the code that they share.
#pragma once

#include <sys/stat.h>

namespace tosavk::os {

timespec LastWrite(const struct stat& status);
timespec LastChange(const struct stat& status);

// Gives the open file the access control list of `original`, in place of any that its folder handed down.
bool CopyAccessList(const char* original, int file);
bool FlushToDisk(int file);

}  // namespace tosavk::os
