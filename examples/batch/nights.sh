# Exit code 4 means that the command is waiting for answers. Each turn of this loop would be one night.
while gpmigrate migrate --budget 5000; code=$?; [ $code -eq 4 ]; do
    gpmigrate ask --out policies.csv &&
        python3 mainframe.py policies.csv answers.csv &&
        gpmigrate tell answers.csv || exit
done
exit $code
