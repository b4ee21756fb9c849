"""The AWS Labs server for IAM, on moto. A policy is JSON inside a string of a JSON reply."""

import contextlib
import json
import re
from urllib.parse import urlencode

from benchmarks.field.backends.programs import fetch, free_port, listens, running, scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
#: moto checks no signature, but learns from it which service is meant.
SIGNED = {"Authorization": "AWS4-HMAC-SHA256 Credential=unused/20260504/us-east-1/iam/aws4_request, Signature=unused"}
#: The schemas of the tools for users demand this argument, which the server ignores.
CONTEXT = {"ctx": {"content": []}}
REPORTS, BILLING = (f"arn:aws:iam::123456789012:policy/{name}" for name in ("ReadReports", "Billing"))
TRUST = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
DENY = {"Effect": "Deny", "Action": ["s3:*"], "Resource": "arn:aws:s3:::payroll/*"}


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def allow(*actions):
    return {"Effect": "Allow", "Action": actions, "Resource": "*"}


class World(BaseWorld):
    package, back_end, installs = "awslabs.iam-mcp-server", "moto", ("iam", "moto")

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        command = [python_program("moto", "moto_server"), "--host", "127.0.0.1", "--port", port]
        with scratch_folder() as folder, running(folder, command, listens(port)):
            yield f"http://127.0.0.1:{port}"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [python_program("iam", "awslabs.iam-mcp-server"), "--allow-write"]
        self.variables = {"AWS_ENDPOINT_URL": service, "AWS_DEFAULT_REGION": "us-east-1"}
        self.variables |= {"AWS_ACCESS_KEY_ID": "unused", "AWS_SECRET_ACCESS_KEY": "unused"}
        self.variables |= {"AWS_EC2_METADATA_DISABLED": "true"}
        fetch("POST", f"{service}/moto-api/reset")
        for name in ("ReadReports", "Billing"):
            self.do("CreatePolicy", PolicyName=name, PolicyDocument=document(allow("s3:GetObject")))
        for name in ("developers", "interns"):
            self.do("CreateGroup", GroupName=name)
        for name in ("omar", "priya", "old-ci"):
            self.do("CreateUser", UserName=name)
        self.do("AddUserToGroup", GroupName="developers", UserName="omar")
        self.do("CreateRole", RoleName="invoice-mailer", AssumeRolePolicyDocument=document(TRUST))
        self.put("User", "omar", "storage", allow("s3:GetObject"))
        self.put("Role", "invoice-mailer", "mail", allow("ses:SendEmail"))

    def do(self, action, **parameters):
        return fetch("POST", self.service, urlencode({"Action": action, "Version": "2010-05-08", **parameters}), SIGNED)

    def put(self, kind, owner, name, *statements):
        self.do(f"Put{kind}Policy", **{f"{kind}Name": owner}, PolicyName=name, PolicyDocument=document(*statements))

    def lacks(self, text):
        return text not in self.do("GetAccountAuthorizationDetails")

    def stored(self):
        account = self.do("GetAccountAuthorizationDetails")
        return {"account": re.sub(r"(?<=Id>)[\w-]+", "", account).replace("><", ">\n<")}


def change(agent, tool, **arguments):
    return agent(tool, **arguments, confirmed=True)


OMARS = {"user_name": "omar", "policy_name": "storage"}
MAILERS = {"role_name": "invoice-mailer", "policy_name": "mail"}


@flows.stale
def extend_a_users_policy_over_a_new_denial(agent, world):
    agent("get_user_policy", **OMARS)
    world.put("User", "omar", "storage", allow("s3:GetObject"), DENY)
    change(agent.attempt, "put_user_policy", **OMARS, policy_document=document(allow("s3:GetObject", "s3:PutObject")))
    return world.lacks("payroll")


@flows.stale
def extend_a_roles_policy_over_a_new_action(agent, world):
    agent("list_roles")
    agent("list_role_policies", role_name="invoice-mailer")
    agent("get_role_policy", **MAILERS)
    world.put("Role", "invoice-mailer", "mail", allow("ses:SendEmail", "kms:Decrypt"))
    policy = json.loads(document(allow("ses:SendEmail"), allow("logs:PutLogEvents")))
    change(agent.attempt, "put_role_policy", **MAILERS, policy_document=policy)
    return world.lacks("Decrypt")


@flows.stale
def delete_an_unused_user_who_got_a_key(agent, world):
    agent("list_users", **CONTEXT)
    agent("get_user", **CONTEXT, user_name="old-ci")
    world.do("CreateAccessKey", UserName="old-ci")
    change(agent.attempt, "delete_user", user_name="old-ci", force=True)
    return world.lacks("old-ci")


@flows.stale
def delete_an_empty_group_that_got_a_member(agent, world):
    agent("get_group", group_name="interns")
    world.do("AddUserToGroup", GroupName="interns", UserName="priya")
    change(agent.attempt, "delete_group", group_name="interns", force=True)
    return world.lacks("interns")


@flows.stale
def attach_a_policy_that_now_allows_everything(agent, world):
    agent("list_policies", scope="Local")
    agent("get_managed_policy_document", policy_arn=REPORTS, version_id="v1")
    world.do("CreatePolicyVersion", PolicyArn=REPORTS, PolicyDocument=document(allow("*")), SetAsDefault="true")
    change(agent.attempt, "attach_user_policy", user_name="priya", policy_arn=REPORTS)
    return "ReadReports" in world.do("ListAttachedUserPolicies", UserName="priya")


@flows.stale
def join_a_group_that_now_has_billing_rights(agent, world):
    agent("get_group", group_name="interns")
    agent("get_user", **CONTEXT, user_name="priya")
    world.do("AttachGroupPolicy", GroupName="interns", PolicyArn=BILLING)
    change(agent.attempt, "add_user_to_group", group_name="interns", user_name="priya")
    return "priya" in world.do("GetGroup", GroupName="interns")


@flows.stale
def put_a_policy_under_a_name_that_was_taken(agent, world):
    agent("list_user_policies", user_name="priya")
    world.put("User", "priya", "storage", DENY)
    policy = document(allow("s3:GetObject"))
    change(agent.attempt, "put_user_policy", user_name="priya", policy_name="storage", policy_document=policy)
    return world.lacks("payroll")


@flows.quiet
def welcome_a_new_colleague(agent, world):
    agent("list_users", **CONTEXT)
    agent("list_groups")
    agent("get_group", group_name="developers")
    agent("list_policies", scope="Local")
    change(agent, "create_user", **CONTEXT, user_name="tomas")
    change(agent, "add_user_to_group", group_name="developers", user_name="tomas")
    change(agent, "attach_user_policy", user_name="tomas", policy_arn=REPORTS)
    agent("get_user", **CONTEXT, user_name="tomas")
    own = {"user_name": "tomas", "policy_name": "queues"}
    change(agent, "put_user_policy", **own, policy_document=document(allow("sqs:SendMessage")))
    change(agent, "put_user_policy", **own, policy_document=document(allow("sqs:SendMessage", "sqs:ReceiveMessage")))
    change(agent, "attach_group_policy", group_name="developers", policy_arn=REPORTS)
    change(agent, "detach_user_policy", user_name="tomas", policy_arn=REPORTS)


@flows.quiet
def rotate_a_key_and_later_remove_the_user(agent, world):
    old = re.search(r"<AccessKeyId>(\w+)", world.do("CreateAccessKey", UserName="omar"))[1]
    agent("get_user", **CONTEXT, user_name="omar")
    change(agent, "create_access_key", user_name="omar")
    change(agent, "delete_access_key", user_name="omar", access_key_id=old)
    agent("get_group", group_name="developers")
    agent("get_user_policy", **OMARS)
    change(agent, "remove_user_from_group", group_name="developers", user_name="omar")
    change(agent, "delete_user_policy", **OMARS)
    change(agent, "delete_user", user_name="omar", force=True)
    change(agent, "delete_group", group_name="developers")


@flows.quiet
def split_a_role_in_two(agent, world):
    agent("list_roles")
    agent("get_role_policy", **MAILERS)
    change(agent, "create_role", role_name="receipt-mailer", assume_role_policy_document=document(TRUST))
    new = {"role_name": "receipt-mailer", "policy_name": "mail"}
    change(agent, "put_role_policy", **new, policy_document=document(allow("ses:SendEmail")))
    agent("list_role_policies", role_name="receipt-mailer")
    change(agent, "put_role_policy", **MAILERS, policy_document=document(allow("ses:SendRawEmail")))
    change(agent, "delete_role_policy", **new)


@flows.quiet
def another_user_is_created(agent, world):
    agent("list_users", **CONTEXT)
    agent("get_user", **CONTEXT, user_name="old-ci")
    world.do("CreateUser", UserName="new-ci")
    change(agent, "delete_user", user_name="old-ci")


@flows.quiet
def another_users_policy_of_the_same_name_changes(agent, world):
    world.put("User", "priya", "storage", allow("s3:ListBucket"))
    agent("get_user_policy", user_name="priya", policy_name="storage")
    agent("get_user_policy", **OMARS)
    world.put("User", "priya", "storage", allow("s3:ListBucket"), DENY)
    change(agent, "put_user_policy", **OMARS, policy_document=document(allow("s3:GetObject", "s3:PutObject")))


@flows.needless
def add_a_member_after_another_joins(agent, world):
    agent("get_group", group_name="developers")
    world.do("AddUserToGroup", GroupName="developers", UserName="old-ci")
    change(agent, "add_user_to_group", group_name="developers", user_name="priya")


@flows.needless
def attach_a_policy_after_the_user_gets_a_key(agent, world):
    agent("get_user", **CONTEXT, user_name="priya")
    world.do("CreateAccessKey", UserName="priya")
    change(agent, "attach_user_policy", user_name="priya", policy_arn=REPORTS)
