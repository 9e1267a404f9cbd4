"""200 globs of the kinds that lists of secret files are made of."""

_WORDS = """token secret password passwd credential apikey api_key api-key private_key privatekey keystore
    keychain keyring oauth bearer cookie wallet mnemonic seedphrase license_key access_key accesskey webhook
    htpasswd shadow kubeconfig vault signing recovery_codes backup_codes passphrase pgpass netrc authinfo
    masterkey deploy_key sshkey gpgkey totp jwt"""
_EXTENSIONS = """pem key p12 pfx jks kdbx kdb gpg pgp asc ppk ovpn tfvars tfstate crt cer der csr p8 p7b
    pkcs12 keytab age enc agilekeychain psafe3 rdp mobileprovision cscfg publishsettings sqlite dump bak
    pcap har kwallet tblk bek tpm fve gnucash dayone jceks bks snk pvk spc sst stl env"""
_BEGINNINGS = """id_rsa id_dsa id_ecdsa id_ed25519 .env .envrc .npmrc .pypirc .yarnrc .dockercfg .s3cfg
    .boto .bash_history .zsh_history .psql_history .mysql_history .python_history .git-creds authorized_keys
    known_hosts ssh_host_ wp-config terraform.tfstate .terraformrc .my.cnf .msmtprc .fetchmailrc .muttrc
    .gem_creds .tugboat"""
_FOLDERS = """secrets private certs keys .ssh .gnupg .aws .azure .kube .docker .gcloud .pulumi .chef
    .ansible .vagrant .serverless .terraform .doppler .op pki"""
_NAMES = """master.key database.yml settings.xml gradle.properties local.properties auth.json logins.json
    key4.db sftp-config.json filezilla.xml recentservers.xml proftpd.conf otr.keys robomongo.json hub
    .ftpconfig .remote-sync.json dbeaver.xml knife.rb carrierwave.rb"""
_PATHS = """.git/config .config/gh/hosts.yml .config/gcloud .config/rclone/*.conf .cargo/creds.toml
    .m2/security.xml config/prod*.exs config/environments/*.rb .circleci/*.local.yml .vscode/sftp.json
    .idea/dataSources* .local/share/keyrings .bundle/config .composer/auth.json .config/hub"""
_INNER_STARS = """*secret*.json *secret*.yaml *creds*.json *auth*.json *service*account*.json
    *firebase*.json *private*.json *private*.yaml *private*.yml *creds*.yaml *creds*.yml *login*.txt
    *account*.txt *prod*.env *key*.json *key*.txt *cert*.pem client_id*.json service-account*.json
    google-services*.json appsettings.*.json values-*.yaml docker-compose.*.yml *sealed*.yaml
    *backup*.sql"""

NAME_GLOBS = [
    *(f"**/*{word}*" for word in _WORDS.split()),
    *(f"**/*.{word}" for word in _EXTENSIONS.split()),
    *(f"**/{word}*" for word in _BEGINNINGS.split()),
    *(f"**/{word}/**" for word in _FOLDERS.split()),
    *(f"**/{word}" for word in f"{_NAMES} {_PATHS} {_INNER_STARS}".split()),
]
