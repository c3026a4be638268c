"""Who is calling: keys, sign-ins, devices and runners. Also the audit log and saved model keys."""
