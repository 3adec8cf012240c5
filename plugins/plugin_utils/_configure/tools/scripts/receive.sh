# Makes a place for the archive, in which the user that Ansible logs in as can write.
sweep
must "$dir cannot be written" mkdir "$tools/incoming-$token"
must "$dir cannot be written" install -m 600 -o "$login" /dev/null "$tools/incoming-$token/archive"
