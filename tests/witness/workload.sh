# A little of all that a coding agent does. Arguments: a folder outside the roots, and the number of short runs.
set -eu
outside=$1

git init -q .
git config user.name Test
git config user.email test@example.org
mkdir src
for part in one two three four; do echo "$part" >"src/$part.txt"; done
cat >shout <<'END'
#!/bin/sh
tr a-z A-Z <"$1" >"$2"
END
chmod +x shout
printf 'all.out: one.out two.out three.out four.out\n\tcat $^ >$@\n%%.out: src/%%.txt\n\t./shout $< $@\n' >Makefile
git add .
git commit -q -m 'Add the parts'
make -s -j4

git checkout -q -b other
sed -i s/one/first/ src/one.txt
(cd src && echo again >>two.txt && echo again >>two.txt && echo up >../from-below)
git commit -q -a -m 'Edit two parts'
git checkout -q -
cp all.out 'with space é'
ln -s all.out link
echo through >>link
: 3<>all.out
touch fleeting
rm fleeting

seq "$2" | xargs -P 4 -I{} touch short-{}
(setsid env sh -c 'echo orphan >orphan' &) | cat

/usr/bin/python3 -I -S -B - <<'END'
import os
import threading


def work(number):
    for turn in range(10):
        with open(f"thread-{number}-{turn % 5}", "a") as file:
            file.write("x")
    os.waitpid(os.posix_spawn("/bin/true", ["true", f"thread-{number}"], {}), 0)


threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
os.close(os.open("lock", os.O_CREAT | os.O_RDONLY))
END

# One of each open that changes nothing of the host's, and of each that fails.
echo x >"$TMPDIR/private"
echo x >/dev/null
echo 500 >/proc/self/oom_score_adj
echo "$TMPDIR" >/dev/stdout
(echo x >"$outside/refused") 2>&- || true
(echo x >absent/file) 2>&- || true
exec env true last
